"""Brings language models of the GPT-2 and Llama families from Hugging Face, and takes them back."""
