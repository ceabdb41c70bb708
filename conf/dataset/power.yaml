name: power
reader: seal
level: link
