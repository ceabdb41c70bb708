name: exp
reader: exp
