"""Brings language models from Hugging Face, prepares their data, and takes them back."""
