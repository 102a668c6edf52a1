name: futrell2018
kind: trials
reader: futrell2018
description: The log self-paced reading times of 180 people, on the 10,256 words of the ten Natural Stories.
license: CC BY-NC-SA 4.0
citation: >-
  Futrell, Gibson, Tily, Blank, Vishnevetsky, Piantadosi and Fedorenko (2021). The Natural Stories
  corpus: a reading-time corpus of English texts containing rare syntactic constructions. Language
  Resources and Evaluation 55, 63-77.
columns_correspond: true
downloads:
  url: https://raw.githubusercontent.com/languageMIT/naturalstories/4700daad696e942f5aba23c957a7423d0de66612/naturalstories_RTS
  size: about 30 MB
  files:
    all_stories.tok: 0e4e9bd4708aaa01d8bea342696bb83cedff679c09184545483f6f3f4ba8aca3
    batch1_pro.csv: 0fd30bbfb6cbfa69f7d58bb92b23774a2d0b1161fd94289fc080318b41b1a723
    batch2_pro.csv: efd6c7ebdf6cd64f44114e2fd4d5c8682a56517f450283e04c1635a954824150
