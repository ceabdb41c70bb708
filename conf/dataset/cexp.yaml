name: cexp
reader: cexp
