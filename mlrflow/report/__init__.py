"""Tables, sentences and figures from results, rendered through templates. No statistics."""
