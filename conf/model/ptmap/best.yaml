# The paper's recipe.
defaults:
  - ptmap/paper@_here_
