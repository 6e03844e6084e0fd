"""Each reader cuts one kind of source into chunks of cells. Heavy libraries are imported only when used."""
