# Questions about one or two photographs. One image in five is a repeat; the rest all differ.
server: { type: mock }
api: { type: chat }
data:
  type: random
  input_distribution: 100
  output_distribution: 50
  multimodal:
    image:
      count: { type: uniform, min: 1, max: 2 }
      insertion_point: 0
      representation: jpeg
      resolutions:
        - { resolution: 360p, weight: 3 }
        - { resolution: 720p, weight: 1 }
      reuse: 0.2
load:
  stages: [{ rate: 5, duration: 20 }]
