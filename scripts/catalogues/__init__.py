"""Keeping the translation catalogues in step with the source. See docs/admin.md."""
