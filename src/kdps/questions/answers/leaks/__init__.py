"""The chance that a reply names a forbidden text, however small, by twisted sequential Monte Carlo.

A population of particles grows a token at a time (`search`). Each particle proposes next tokens (`proposal`), and
some of all those are kept (`resampling`). A particle's importance weight is its probability over the chance that it
was kept, so the weights of those that leak add up to an unbiased estimate, whichever are favoured.

No two particles are the same prefix, and one that deserves a whole place is kept for certain. So the likely openings
are expanded exactly, and only the rest is sampled. The population is widest at the opening (`widths`), where most
places go by weight alone: nothing but numbers finds a route that gives no sign of where it leads. The other places
favour particles that are near a spelling of the text (`twist`), that the model likes when it is shown the text
(`guide`), that have taken a rare token, or that are the likeliest of their length.

The population's size never depends on how narrow the interval looks, since stopping on that would bias the estimate.
The interval comes from the particles' genealogy (`kdps.theory.rare`), and covers only the routes that were found.
Upper bounds come from plain draws (`leak`).
"""
