"""Reading tables of text: their cells, numbers, labels and units."""
