name: yeast
reader: seal
level: link
