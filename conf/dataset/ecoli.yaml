name: ecoli
reader: seal
level: link
