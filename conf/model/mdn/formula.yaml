# A classical algorithm, with its published coefficients.
#   Chla:  oc2 oc3 oc4 oc5 oc6 oci two_band three_band gilerson ndci gons blend
#   TSS:   nechad novoa miller petus
#   aph_*: qaa
_target_: illposed.water.config.FormulaConfig
algorithm: oc3
