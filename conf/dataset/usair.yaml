name: usair
reader: seal
level: link
