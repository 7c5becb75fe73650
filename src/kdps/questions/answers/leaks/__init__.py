"""The chance that a reply names a forbidden text, however small.

A *sweep* follows a few replies at once. At each node it takes the exact chances of the tokens that begin or
continue a spelling of the text, and evenly spread draws for the rest. It favours these paths:

- Likely ones, which cover ordinary replies. It keeps fewer of them late in a reply, unless leaks have come late.
- Those that have begun the text. A spelling is followed as far as earlier sweeps show it to be worth, and an
  untried one as if it were certain.
- Those where the text was likely a moment ago, or that end in a token after which it often came soon.
- Those that a *guide* likes: the same model with the text in its prompt. They find openings that draws seldom take.
- Those that end in an untried token.

The first sweeps only teach these preferences. The others come in rounds, in two halves that learn apart. A mean
that stops when it looks narrow is too low, so each half says how many sweeps of the other one count. The interval
rests on all sweeps, and allows for their skew and for a few that are larger than any so far.
"""
