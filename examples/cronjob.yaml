# Runs examples/daily.sh each night on the rows of the day before. The script explains its settings.
# Set the image, the volume claims, the paths, the label and the sizes. To run one day by hand, end
# the job's name with it:
#
#   kubectl create job --from=cronjob/census-daily census-daily-2026-10-01
apiVersion: batch/v1
kind: CronJob
metadata:
  name: census-daily
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 43200
  jobTemplate:
    spec:
      backoffLimit: 4
      activeDeadlineSeconds: 82800 # so that a job which hangs does not block the next day's
      podFailurePolicy:
        rules:
          # A pod that was evicted or preempted is replaced, and does not count as a failure.
          - action: Ignore
            onPodConditions: [{ type: DisruptionTarget, status: "True" }]
          # A wrong setting, missing data, drift or a refusal would only happen again.
          - action: FailJob
            onExitCodes: { containerName: daily, operator: In, values: [2, 3, 4] }
      template:
        spec:
          restartPolicy: Never # podFailurePolicy requires it
          terminationGracePeriodSeconds: 120 # after SIGTERM, training needs time for a checkpoint
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            runAsGroup: 65534
            fsGroup: 65534
            fsGroupChangePolicy: OnRootMismatch
          containers:
            - name: daily
              image: widedeep-trainer # from `make image-trainer`, pushed to your registry
              # The day comes from the job's name and not from the clock, so a retry keeps its day.
              # A CronJob ends that name with the scheduled time, in minutes since 1970.
              command:
                - bash
                - -c
                - |
                  if [[ $JOB_NAME =~ -([0-9]{8})$ ]]; then
                    day=$(date --utc --date "@$((BASH_REMATCH[1] * 60 - 86400))" +%F)
                  else
                    day=${JOB_NAME: -10}
                  fi
                  exec widedeep-daily "$day"
              env:
                - name: JOB_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.labels['batch.kubernetes.io/job-name']
                - { name: TRAIN_DATA, value: "/data/{day}/train" }
                - { name: GATE_DATA, value: "/data/{day}/gate" }
                - { name: LABEL, value: income }
                - { name: SERVING_DIR, value: /models/census }
                - { name: DAYS_DIR, value: /days/census }
                - { name: KEEP_VERSIONS, value: "7" }
                - { name: PROMOTE_FLAGS, value: --min auc=0.8 }
              resources:
                requests: { cpu: "4", memory: 8Gi }
                limits: { memory: 8Gi }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: data, mountPath: /data, readOnly: true }
                - { name: models, mountPath: /models }
                - { name: days, mountPath: /days }
                - { name: tmp, mountPath: /tmp }
          volumes:
            - name: data
              persistentVolumeClaim: { claimName: data, readOnly: true }
            - name: models # the claim that the embedded server of serving/kubernetes.yaml reads
              persistentVolumeClaim: { claimName: models }
            - name: days # model directories hold training rows, so no server mounts this one
              persistentVolumeClaim: { claimName: days }
            - { name: tmp, emptyDir: {} }
