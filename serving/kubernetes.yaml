# The census model behind one Service. Apply one of the two Deployments:
#
#   kubectl apply --filename serving/kubernetes.yaml --selector 'server!=embedded'
#   kubectl apply --filename serving/kubernetes.yaml --selector 'server!=tensorflow-serving'
#
# The memory figures are starting points. See docs/kubernetes.md.
apiVersion: v1
kind: Service
metadata:
  name: census
spec:
  selector: { app: census }
  ports:
    - { name: grpc, port: 8500, targetPort: 8500 } # some clusters find no sidecar's port by name
    - { name: http, port: 8501, targetPort: http }
---
# TensorFlow Serving lets any gRPC caller replace its models, and has no switch for that. So its
# gRPC side is a socket inside the pod, behind this proxy, which passes on only the calls listed.
# A network rule cannot tell that call from a prediction, as they share a port.
apiVersion: v1
kind: ConfigMap
metadata:
  name: census-grpc-proxy
  labels: { server: tensorflow-serving }
data:
  nginx.conf: |
    daemon off;
    pid /tmp/nginx.pid;
    error_log stderr;
    events { worker_connections 4096; }
    http {
      access_log off;
      client_body_temp_path /tmp/body;
      proxy_temp_path /tmp/proxy;
      fastcgi_temp_path /tmp/fastcgi;
      uwsgi_temp_path /tmp/uwsgi;
      scgi_temp_path /tmp/scgi;
      upstream model_server {
        server unix:/tmp/grpc.sock;
        keepalive 256;
        keepalive_requests 1000000000;
      }
      server {
        listen 8500;
        http2 on;
        http2_max_concurrent_streams 256;
        keepalive_requests 1000000000;
        client_max_body_size 0;
        grpc_read_timeout 1h;
        location /tensorflow.serving.PredictionService/ { grpc_pass model_server; }
        location = /tensorflow.serving.ModelService/GetModelStatus { grpc_pass model_server; }
        location /grpc.health.v1.Health/ { grpc_pass model_server; }
        location / { return 403; }
      }
    }
---
# gRPC is for this namespace's pods. REST has no call that changes the server.
# A network plugin without policies ignores this, and the proxy still holds.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: census-tensorflow-serving
  labels: { server: tensorflow-serving }
spec:
  podSelector:
    matchLabels: { app: census, server: tensorflow-serving }
  policyTypes: [Ingress]
  ingress:
    - from: [{ podSelector: {} }]
      ports: [{ port: 8500 }]
    - ports: [{ port: 8501 }]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: census-tensorflow-serving
  labels: { server: tensorflow-serving }
spec:
  replicas: 2
  selector:
    matchLabels: { app: census, server: tensorflow-serving }
  template:
    metadata:
      labels: { app: census, server: tensorflow-serving }
    spec:
      nodeSelector: { kubernetes.io/arch: amd64 }
      terminationGracePeriodSeconds: 30
      securityContext: { runAsNonRoot: true, runAsUser: 65534, runAsGroup: 65534 }
      initContainers:
        - name: grpc-proxy
          image: nginx:1.30
          restartPolicy: Always # a sidecar: it starts before the server, and stops after it
          command: [nginx, -e, stderr, -c, /config/nginx.conf]
          ports:
            - { name: grpc, containerPort: 8500 }
          startupProbe:
            tcpSocket: { port: 8500 }
            periodSeconds: 1
            failureThreshold: 30
          resources:
            requests: { cpu: 250m, memory: 128Mi }
            limits: { memory: 128Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: proxy-config, mountPath: /config, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      containers:
        - name: server
          image: widedeep-census:1 # from `make image-serving`, pushed to your registry
          args:
            - --port=0
            - --grpc_socket_path=/tmp/grpc.sock
            - --grpc_max_threads=256
            - --tensorflow_intra_op_parallelism=2
            - --tensorflow_inter_op_parallelism=2
          ports:
            - { name: http, containerPort: 8501 }
          startupProbe:
            tcpSocket: { port: http }
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            exec: { command: [/healthcheck.sh] }
            periodSeconds: 5
            timeoutSeconds: 5
          # Not the status call: it shares the predictions' threads, so a busy pod would restart.
          livenessProbe:
            tcpSocket: { port: http }
          lifecycle:
            preStop:
              sleep: { seconds: 15 }
          resources:
            requests: { cpu: "2", memory: 1Gi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: proxy-config, configMap: { name: census-grpc-proxy } }
        - { name: tmp, emptyDir: {} }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: census-embedded
  labels: { server: embedded }
spec:
  replicas: 2
  selector:
    matchLabels: { app: census, server: embedded }
  template:
    metadata:
      labels: { app: census, server: embedded }
    spec:
      # The preStop sleep counts too, and the server takes up to 27 seconds to stop.
      terminationGracePeriodSeconds: 35
      securityContext: { runAsNonRoot: true, runAsUser: 65534, runAsGroup: 65534 }
      containers:
        - name: server
          image: widedeep-trainer # from `make image-trainer`, pushed to your registry
          args:
            - serve
            - --model_name=census
            - --model_base_path=/models/census
            # Probes and the Service come to the pod's address.
            - --host=0.0.0.0
            - --port=8500
            - --rest_api_port=8501
            - --tensorflow_intra_op_parallelism=2
            - --tensorflow_inter_op_parallelism=2
            # This server queues the calls that find no thread, so it needs few.
            - --grpc_max_threads=8
            - --rest_api_num_threads=8
          ports:
            - { name: grpc, containerPort: 8500 }
            - { name: http, containerPort: 8501 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 3
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
          resources:
            requests: { cpu: "2", memory: 3Gi }
            limits: { memory: 3Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: models, mountPath: /models, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: models # holds census/1, census/2 and so on
          persistentVolumeClaim: { claimName: models, readOnly: true }
        - { name: tmp, emptyDir: {} }
