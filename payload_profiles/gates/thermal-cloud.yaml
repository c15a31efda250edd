# Cloud, wherever there is an 11 um band. Cold ground is taken for cloud too, which is the safe error. Fire overrides it.
thresholds:
  cloud_t11_k: {value: 270, source: measured, range: [200, 300]}
  warm_cloud_t11_k: {value: 290, source: measured, range: [200, 330]}
  sunlit_cloud_difference_k: {value: 18, source: measured, range: [5, 100]}
  cirrus_difference_k: {value: 8, source: assumed, range: [1, 100]}
  fog_difference_k: {value: 4, source: assumed, range: [0, 100]}  # sand alone reads up to about 3 K cooler at 4 um
gates:
  cloud:
    steps:
      - name: cold
        action: require
        any: [[t11 < cloud_t11_k]]
      - name: sunlit cloud
        action: admit
        when: day
        any: [[t4 - t11 > sunlit_cloud_difference_k, t11 < warm_cloud_t11_k]]
      - name: cirrus or fog
        action: admit
        when: night
        any:
          - [t4 - t11 > cirrus_difference_k]
          - [t11 - t4 > fog_difference_k]
