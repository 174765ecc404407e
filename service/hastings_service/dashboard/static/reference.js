// Starts Swagger UI, without its validator, which is another site.

SwaggerUIBundle({ url: "openapi.json", dom_id: "#reference", deepLinking: true, validatorUrl: null });
