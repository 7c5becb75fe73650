"""The change in expected accuracy between two versions, each under its own sampler.

1. A prompt that both get as the same tokens, with the same weights and sampler, has a change of exactly 0.
2. The likely replies of one version are proven, and scored under the other. That part has no noise.
3. Both draw from the rest in rounds, each unbiased by itself. A prompt's draws go with its open mass.
4. Where the versions are close, each scores the other's draws. A reply with the probabilities p and q then counts
   2(q − p)/(q + p), times whether it is right less the prompt's mean. That is bounded, even where p or q is 0.
   Scoring doubles a draw's cost, so it is kept only if it more than halves the draws needed on the first prompts.

A gate stops on what it sees, so its k-th look uses 1/(k(k + 1)) of the risk. A prompt is *worse* only if it lost
over one point even by Bonferroni's interval for all prompts.
"""
