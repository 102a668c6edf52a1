"""The analyses. Each is a function `analyse(spec, dataset, features) -> AnalysisOutput`."""
