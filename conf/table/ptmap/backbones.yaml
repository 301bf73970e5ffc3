# For backbones of your own, train each with experiment=ptmap/backbone, and give ptmap/ablation its name as data.backbone.
title: The ablation by pretrained backbone, on CIFAR-FS
overrides: [experiment=ptmap, data=ptmap/cifar_fs]
quick: [data.episodes=2000]
columns:
  - {label: "ResNet-18, 1-shot"}
  - {label: "ResNet-18, 5-shot", overrides: [data.shots=5]}
  - {label: "DINOv2, 1-shot", overrides: [data.backbone=vit_small_patch14_dinov2.lvd142m, data.image_size=112]}
  - label: "DINOv2, 5-shot"
    overrides: [data.backbone=vit_small_patch14_dinov2.lvd142m, data.image_size=112, data.shots=5]
rows:
  - {label: PT + nearest mean, overrides: [model=ptmap/nearest_mean]}
  - {label: PT + K-means, overrides: [model=ptmap/kmeans]}
  - {label: PT + MAP, overrides: [model=ptmap/paper]}
