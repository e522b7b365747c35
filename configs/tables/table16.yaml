# Table 16: CoOp trained without and with C-TPT.
datasets: [fine_grained]
backbones: [RN50]
seeds: [1, 2, 3]
methods:
  - {name: coop, trainer: CoOpCTPT, start: {name: coop16, trainer: CoOpCTPT, options: {lam: 0}}}
  - {name: coop-ctpt, trainer: CoOpCTPT, start: {name: coop16-ctpt, trainer: CoOpCTPT}}
table: {metrics: [accuracy, atfd, ece]}
