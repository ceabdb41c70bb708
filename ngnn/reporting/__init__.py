"""Result records, published figures and the tables made of them. Nothing here imports torch."""
