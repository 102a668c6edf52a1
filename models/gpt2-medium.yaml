name: gpt2-medium
family: huggingface
source: openai-community/gpt2-medium
revision: main
description: The second GPT-2 by size, a causal Transformer of 24 layers.
