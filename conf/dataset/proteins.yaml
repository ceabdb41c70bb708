name: proteins
reader: tu
