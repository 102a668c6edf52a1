name: smollm2-360m
family: huggingface
source: HuggingFaceTB/SmolLM2-360M
revision: main
description: A causal Transformer of 32 layers.
