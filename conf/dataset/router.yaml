name: router
reader: seal
level: link
