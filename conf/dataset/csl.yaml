name: csl
reader: csl
