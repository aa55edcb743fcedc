"""From ink or arrays to an answer: a class, a score on labelled data, or a parse."""
