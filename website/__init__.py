"""The course as a website, in both languages. Build it with `python run.py site --out DIR`."""
