"""The pretrained models of the paper: ELMo, GoogleLM and the Universal Sentence Encoder."""
