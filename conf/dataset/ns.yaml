name: ns
reader: seal
level: link
