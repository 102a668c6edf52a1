"""Time Brain-Score's extraction. `time_extraction` runs this in the peer's environment.

The input is a JSON object on stdin, with a model's `source`, a `layer` and the `texts`. The output
is an .npz file at the path in the first argument, with these arrays:

duration_s : (), the time of the extraction, without loading the model
vectors : (text_count, feature_count), the state of each text's last token
is_unchanged : (text_count,), whether Brain-Score's preprocessing left the text as it was
"""

import json
import sys
import time

import numpy as np
from brainscore_language.artificial_subject import ArtificialSubject
from brainscore_language.model_helpers.huggingface import HuggingfaceSubject
from brainscore_language.model_helpers.preprocessing import prepare_context

request = json.load(sys.stdin)
target = ArtificialSubject.RecordingTarget.language_system
subject = HuggingfaceSubject(request["source"], {target: request["layer"]})
subject.start_neural_recording(target, ArtificialSubject.RecordingType.fMRI)

start = time.perf_counter()
vectors = [subject.digest_text(text)["neural"].to_numpy()[0] for text in request["texts"]]
duration_s = time.perf_counter() - start

# Brain-Score removes spaces before punctuation, so the vectors of such texts are not comparable.
is_unchanged = [prepare_context([text]) == text for text in request["texts"]]
np.savez(sys.argv[1], duration_s=duration_s, vectors=vectors, is_unchanged=is_unchanged)
