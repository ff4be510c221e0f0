"""One offline HTML file that shows why a model can be trusted."""
