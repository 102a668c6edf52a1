name: alice2016
kind: timecourse
reader: alice2016
description: fMRI of six language regions in people who listened to the first chapter of Alice in Wonderland.
license: CC BY 4.0; the text is in the public domain
citation: >-
  Brennan, Stabler, Van Wagenen, Luh and Hale (2016). Abstract linguistic structure correlates
  with temporal activity during naturalistic comprehension. Brain and Language 157-158, 81-94.
tr_s: 2.0
regions: [LATL, RATL, LPTL, LIPL, LPreM, LIFG]
positions_approximate: true  # typical positions; the authors located each region in each subject
positions_mm:
  LATL: [-54, 4, -24]
  RATL: [54, 4, -24]
  LPTL: [-56, -44, 4]
  LIPL: [-46, -60, 30]
  LPreM: [-44, 2, 48]
  LIFG: [-50, 22, 10]
columns_correspond: true
characters: [Alice, Rabbit, Dinah]
downloads:
  url: https://raw.githubusercontent.com/daandouwe/Thesis/ec54039b6ac5ad7bf8c81b91768108e5be5c1ce0/brain-data/syntax-in-rnng
  size: 1.3 MB
  remote_paths:
    alice.1.txt: alice/chapters/alice.1.txt
  files:
    alice.1.txt: ab2d285cb8fed7887660c91c50ce7632c83aca9321d943d89799b369c2604975
    alice_stim_shared/DownTheRabbitHoleFinal_exp120_pad_1.TextGrid: f42484c61db089132eaa0ed633468f04709669b89bbfbc712282c1478e2bd6b3
    alice_data_shared/6mm/s18-timecourses.txt: 0c286ab2c70fa71e4bc68eabaa4421ed18f54f06e8bab55cc83bb471b02fefaa
    alice_data_shared/6mm/s22-timecourses.txt: e340210515ded59ea1ffe30bcc2fddd216d7c179015bf9afbfe3f8195313bb5e
    alice_data_shared/6mm/s23-timecourses.txt: 30c1d4a9fefa128d378b39692b54f8916518b7a256a771d609b0e4ba481a4ab1
    alice_data_shared/6mm/s24-timecourses.txt: 928a6ca603ffd1f8e9491efec5d2d7ee36bbc578bd580e78bfaeb660569ae672
    alice_data_shared/6mm/s26-timecourses.txt: 7bd4bdda8fc9e553ecfb9c3c285d32c6b50dc0780aaa4bb04f5c7205f8b27aad
    alice_data_shared/6mm/s28-timecourses.txt: 4a2a6bb2417060cd9764c799016018df77ec913f0854fe9ba2af7e5579d986fb
    alice_data_shared/6mm/s30-timecourses.txt: 85f565a3de9137c230291f74f24dd594df3fbd9230e4578a4e6c856dd017ab45
    alice_data_shared/6mm/s31-timecourses.txt: b3c99e9e0636dc5679c2b27c40c51bf54d0c21423faf6c2c0b8c9e3911bbb891
    alice_data_shared/6mm/s33-timecourses.txt: 6fe19447cd790deb4171814e2b5d55d958997642bc479d13f7c40d03aeebd7c4
    alice_data_shared/6mm/s35-timecourses.txt: 1fbc985acef8b68f4594fb6d70be7d57857689d7f1516cb4526dd4801092e51f
    alice_data_shared/6mm/s36-timecourses.txt: 8ab0864cf176fa3bc3ef1776764db7e42e82ba4ce697aa9a68fb590795749ddc
    alice_data_shared/6mm/s37-timecourses.txt: 5af32f59eaf44a582265869085a9dbf4e042a391a6933e74f7d2933a5ca0ba82
    alice_data_shared/6mm/s38-timecourses.txt: 77c09557720d25504ce4cdde8a5c9fc4c94c74389e9f8de33d0b0f1154ee2ce5
    alice_data_shared/6mm/s39-timecourses.txt: 635a838c1b788b37b0cf0161a8c00a32b81b4dbe2bd0000f47010625b855150e
    alice_data_shared/6mm/s40-timecourses.txt: 8da36539f93677cd6d97b8c060c4ed083431e0416f674805636aecc038589ec9
    alice_data_shared/6mm/s41-timecourses.txt: d320ecf3661d6c4d8d8aada90578c77a3e376184abae35ad2114f6ce56a19cef
    alice_data_shared/6mm/s42-timecourses.txt: d44d44ff34784c0d2a8ced6a6782ca93014fe90a1e80dbcb808a9b93a694b4b6
    alice_data_shared/6mm/s43-timecourses.txt: 41ecea7dd52766c67d783540fa3696b40c6115fed2a88d328b16d6d896a0d969
    alice_data_shared/6mm/s44-timecourses.txt: f251062ccf4a7ba2fe05cc12a9345ec4a38fee9b64e522d1f110248794132eee
    alice_data_shared/6mm/s45-timecourses.txt: 477283d63de715c2e76515fcf8d9f516835e6adc2eaea56dd9cb81d21d7fcaaa
    alice_data_shared/6mm/s46-timecourses.txt: 571562d39082c49ec853bc8ea80040cd2ae6f98049f6a250b4fdd7b4060e46f9
    alice_data_shared/6mm/s47-timecourses.txt: 44791bc9e3170f566bf41d60fedd71ef3911e052e35165d209d0463ebb11acd8
    alice_data_shared/6mm/s48-timecourses.txt: 3e74bc754645204e373262f0437c077c6b879c8d40c323af0e29990d1671e5bb
    alice_data_shared/6mm/s49-timecourses.txt: c390fbe98d8b7de34bbd9b2216ebc517a1e68b90879c419b485671dfbaaa88d1
    alice_data_shared/6mm/s50-timecourses.txt: 550909cba09a7e43898351c40ae6db54f9ece0f0abb1a8bb9ed0ad96c53a5000
    alice_data_shared/6mm/s51-timecourses.txt: 302e2d8085810256ad829314dbcb7f81186ab3ee16172648c0c91fda742fc25d
    alice_data_shared/6mm/s52-timecourses.txt: 65c8812b757b7f747f6750a8d980342c02aa2059e70a5fdacbcf84bb38ddff99
    alice_data_shared/6mm/s53-timecourses.txt: 0a7f1db27c50c71e162976800e36836a3ee5cb9e4540816c0527d534e8af9822
