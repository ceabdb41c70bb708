name: graph8c
reader: graph8c
