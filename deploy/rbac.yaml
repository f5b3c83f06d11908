# All that a lead needs, in the namespace of its pods. The pods themselves need nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pleach-lead
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create]
