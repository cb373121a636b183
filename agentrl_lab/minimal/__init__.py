"""The whole loops that learners write, each in one short file of plain torch and transformers."""
