# The paper's recipe.
defaults:
  - /model/ptmap/paper@_here_
