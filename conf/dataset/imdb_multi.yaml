name: imdb_multi
reader: tu
