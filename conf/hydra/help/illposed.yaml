app_name: illposed run
header: Train and test one configuration, or several with -m.
footer: Hydra's own options are listed by --hydra-help.
template: |
  ${hydra.help.header}

    illposed run experiment=mdn
    illposed run experiment=mdn data=mdn/table data.path=lakes.csv 'data.targets=[Chla,TSS]'
    illposed run experiment=n2n data=n2n/images data.path=photos trainer.max_time=00:00:02:00
    illposed run -m experiment=ptmap model.beta=0.25,0.5,1 data.shots=1,5

  Choices. The line "model/mdn: paper" is written model=mdn/paper.

  $APP_CONFIG_GROUPS
  Keys. Choose an experiment to see its own, and set any as key=value.

  $CONFIG
  ${hydra.help.footer}
