"""Writes a small file of each format that the fuzzer starts from, into the given folder."""

import gzip
import sys
from pathlib import Path

import numpy as np
from PIL import Image

folder = Path(sys.argv[1])
values = np.arange(12).reshape(3, 2, 2)
np.save(folder / "rows.npy", values.astype("f4"))
np.save(folder / "columns.npy", np.asfortranarray(values.astype(">i2")))
np.savez(folder / "stored.npz", x=values)
np.savez_compressed(folder / "packed.npz", x=values.astype("f2"))
image = Image.fromarray(np.arange(90, dtype="u1").reshape(5, 6, 3))
exif = Image.Exif()
exif[0x112] = 6  # the orientation
image.save(folder / "turned.jpg", exif=exif)
image.convert("CMYK").save(folder / "inks.jpg", progressive=True)
image.convert("P").save(folder / "turned.png", exif=exif)
table = 'Title\nring,a,b,kind\nA1,1.5,"2,000.5",auk\n# note\nA2,-3e2,0,owl\nA3,TRUE,7,auk\n'
files = {
    "idx": bytes([0, 0, 8, 2, 0, 0, 0, 3, 0, 0, 0, 4, *range(12)]),
    "table": table.encode(),
    "categories": b"a,b,kind\n1,north,auk\n2,south,owl\nNA,north,auk\n1,,owl\n2,south,\n",
    "years": b"2019,2020,2021\n1.5,2,-1\n0.5,NA,+1\n2.5,3,?\n",
    "libsvm": b"# note\n+1 1:0.5 3:2\n-1 qid:2 2:1e3\n",
    "arff": b"% note\n@relation birds\n@attribute a numeric\n@data\n1,auk\n",
    "table.gz": gzip.compress(table.encode()),
    "wide table": "sep=;\r\na;b;kind\r\n1,5;2;auk\r\n3;4,25;owl\r\n".encode("utf-16"),
}
for name, content in files.items():
    (folder / name).write_bytes(content)
