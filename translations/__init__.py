"""The Chinese edition, which is generated from the English and the catalogues in `zh/`."""
