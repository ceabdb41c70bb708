name: pb
reader: seal
level: link
