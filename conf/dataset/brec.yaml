name: brec
reader: brec
