"""From PTX text to the rows that the engine runs."""
