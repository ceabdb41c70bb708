name: celegans
reader: seal
level: link
