# The runs behind each table and figure of the DANCE paper. `Exhibit` in paper.py explains the fields.
# A sensitivity figure has the last option of its rows on the x axis.

table1:
  title: "Table 1: cross-dataset generalisation"
  datasets: &ten [aircraft, caltech101, cars, dtd, eurosat, flowers102, food101, pets, sun397, ucf101]
  means: &mean_of_ten {Mean: *ten}
  rows: &methods
    CLIP: {model.method: zero_shot, data.prompts: templates, data.templates: "a photo of a {}."}
    Ensemble: {model.method: zero_shot, data.prompts: templates, data.templates: eighty}
    TPT: {model.method: tpt}
    DiffTPT: {model.method: difftpt}
    TDA: {model.method: tda}
    DPE: {model.method: dpe}
    BCA: {model.method: bca}
    GS-Bias: {model.method: gs_bias}
    DANCE: {model.method: dance}
  notes: &no_coop ["The paper's CoOp row needs a checkpoint trained on labels, and is left out."]

table2:
  title: "Table 2: ImageNet and its distribution shifts"
  datasets: &five [imagenet, imagenet_a, imagenet_v2, imagenet_r, imagenet_sketch]
  means: {Mean: *five, OOD mean: [imagenet_a, imagenet_v2, imagenet_r, imagenet_sketch]}
  rows: *methods
  notes: *no_coop

table3:
  title: "Table 3: ablation"
  datasets: *ten
  means: *mean_of_ten
  rows:
    m1 + m2 + m3: {model.method: dance}
    m2 + m3: {model.method: dance, model.method.stable_views: false}
    m1 + m3: {model.method: dance, model.method.diverse_admission: false}
    m1 + m2: {model.method: dance, model.method.aq_retrieval: false}
    m1: {model.method: dance, model.method.diverse_admission: false, model.method.aq_retrieval: false}
    m2: {model.method: dance, model.method.stable_views: false, model.method.aq_retrieval: false}
    m3: {model.method: dance, model.method.stable_views: false, model.method.diverse_admission: false}
    none:
      model.method: dance
      model.method.stable_views: false
      model.method.diverse_admission: false
      model.method.aq_retrieval: false
    DPE: {model.method: dpe}
  notes:
    - m1 is stable view selection, m2 diversity-attended admission and m3 AQ retrieval.
    - The row without any keeps DANCE's cache size and views. The paper gives DPE's figure for it.

table4:
  title: "Table 4: cosine retrieval and AQ"
  datasets: &four [dtd, flowers102, caltech101, cars]
  backbones: [RN50]
  metrics: [retr_at_1, hurt_hit, accuracy]
  rows:
    cosine: {model.method: dance, model.method.aq_retrieval: false}
    AQ: {model.method: dance}

table5:
  title: "Table 5: cache size"
  datasets: [dtd, pets, caltech101, ucf101]
  backbones: [ViT-B-16]
  rows:
    DPE (K=3): {model.method: dpe}
    DANCE (K=3): {model.method: dance, model.method.capacity: 3}
    DANCE (K=10): {model.method: dance, model.method.capacity: 10}
    DANCE (K=16): {model.method: dance, model.method.capacity: 16}

figure1:
  title: "Figure 1: prototype drift"
  figure: stream
  datasets: [dtd]
  metrics: [prototype_drift]
  rows: &both
    DPE: {model.method: dpe}
    DANCE: {model.method: dance}

figure4:
  title: "Figure 4: cache accuracy and final accuracy"
  figure: bars
  datasets: *four
  metrics: [cache_accuracy, accuracy]
  rows: *both

figure5:
  title: "Figure 5: sensitivity to the novelty weight"
  figure: sensitivity
  datasets: [imagenet, aircraft, caltech101, cars, dtd, eurosat, flowers102, food101, pets, sun397, ucf101]
  means: *mean_of_ten
  rows:
    lambda_nov=0: {model.method: dance, model.method.lambda_nov: 0}
    lambda_nov=0.1: {model.method: dance, model.method.lambda_nov: 0.1}
    lambda_nov=0.2: {model.method: dance, model.method.lambda_nov: 0.2}
    lambda_nov=0.4: {model.method: dance, model.method.lambda_nov: 0.4}
    lambda_nov=0.8: {model.method: dance, model.method.lambda_nov: 0.8}
  notes: &not_for_tuning [A setting that is picked from a curve on test is tuned on test. Choose settings with a sweep.]

figure6:
  title: "Figure 6: sensitivity to the consistency weight"
  figure: sensitivity
  datasets: *ten
  means: *mean_of_ten
  rows:
    alpha_cons=0: {model.method: dance, model.method.alpha_cons: 0}
    alpha_cons=0.25: {model.method: dance, model.method.alpha_cons: 0.25}
    alpha_cons=0.5: {model.method: dance, model.method.alpha_cons: 0.5}
    alpha_cons=1: {model.method: dance, model.method.alpha_cons: 1}
    alpha_cons=2: {model.method: dance, model.method.alpha_cons: 2}
    alpha_cons=4: {model.method: dance, model.method.alpha_cons: 4}
  notes: *not_for_tuning

figure7:
  title: "Figure 7: sensitivity to the entropy-adaptation coefficient"
  figure: sensitivity
  datasets: &six [aircraft, caltech101, dtd, flowers102, pets, sun397]
  means: {Mean: *six}
  rows:
    alpha_nov=0: {model.method: dance, model.method.alpha_nov: 0}
    alpha_nov=0.1: {model.method: dance, model.method.alpha_nov: 0.1}
    alpha_nov=0.2: {model.method: dance, model.method.alpha_nov: 0.2}
    alpha_nov=0.5: {model.method: dance, model.method.alpha_nov: 0.5}
    alpha_nov=1: {model.method: dance, model.method.alpha_nov: 1}
    alpha_nov=2: {model.method: dance, model.method.alpha_nov: 2}
  notes: *not_for_tuning
