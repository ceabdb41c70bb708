name: imdb_binary
reader: tu
