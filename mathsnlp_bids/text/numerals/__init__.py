"""Digits, numerals and their order, from the distribution of characters (Gastaldi, section 6)."""
