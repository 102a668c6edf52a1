"""How corrected p-values are named and judged, for both the analyses and the reports."""

# Appended to a metric's name, for the metric that holds its p-values.
P_VALUE_SUFFIX = "_p"
SIGNIFICANCE_LEVEL = 0.05
