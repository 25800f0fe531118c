//! The provider's gRPC service: each RPC, handed to the code that answers it.

use tonic::{Request, Response, Status};

use super::process::Process;
use super::proto::resource_provider_server::ResourceProvider;
use super::proto::*;

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl ResourceProvider for Process {
    async fn handshake(&self, request: Request<ProviderHandshakeRequest>) -> Reply<ProviderHandshakeResponse> {
        self.begin_deployment(&request.get_ref().engine_address);
        Ok(ProviderHandshakeResponse { accept_secrets: true, supports_autonaming_configuration: true }.into())
    }

    async fn attach(&self, request: Request<PluginAttach>) -> Reply<Empty> {
        self.begin_deployment(&request.get_ref().address);
        Ok(Empty {}.into())
    }

    async fn get_plugin_info(&self, _: Request<Empty>) -> Reply<PluginInfo> {
        Ok(PluginInfo { version: self.dialect.version().into() }.into())
    }

    async fn parameterize(&self, request: Request<ParameterizeRequest>) -> Reply<ParameterizeResponse> {
        Ok(self.become_package(request.into_inner()).await?.into())
    }

    async fn get_schema(&self, _: Request<GetSchemaRequest>) -> Reply<GetSchemaResponse> {
        Ok(GetSchemaResponse { schema: self.schema()?.to_string() }.into())
    }

    async fn check_config(&self, request: Request<CheckRequest>) -> Reply<CheckResponse> {
        Ok(self.check_own_config(request.into_inner()).await?.into())
    }

    async fn diff_config(&self, request: Request<DiffRequest>) -> Reply<DiffResponse> {
        Ok(self.diff_own_config(request.into_inner()).await?.into())
    }

    async fn configure(&self, request: Request<ConfigureRequest>) -> Reply<ConfigureResponse> {
        self.take_config(request.into_inner())?;
        let abilities =
            ConfigureResponse { accept_secrets: true, supports_preview: true, supports_autonaming_configuration: true };
        Ok(abilities.into())
    }

    async fn invoke(&self, request: Request<InvokeRequest>) -> Reply<InvokeResponse> {
        Ok(self.call_function(request.into_inner()).await?.into())
    }

    async fn check(&self, request: Request<CheckRequest>) -> Reply<CheckResponse> {
        Ok(self.check_resource(request.into_inner()).await?.into())
    }

    async fn diff(&self, request: Request<DiffRequest>) -> Reply<DiffResponse> {
        Ok(self.diff_resource(request.into_inner()).await?.into())
    }

    async fn create(&self, request: Request<CreateRequest>) -> Reply<CreateResponse> {
        Ok(self.create_resource(request.into_inner()).await?.into())
    }

    async fn read(&self, request: Request<ReadRequest>) -> Reply<ReadResponse> {
        Ok(self.read_resource(request.into_inner()).await?.into())
    }

    async fn update(&self, request: Request<UpdateRequest>) -> Reply<UpdateResponse> {
        Ok(self.update_resource(request.into_inner()).await?.into())
    }

    async fn delete(&self, request: Request<DeleteRequest>) -> Reply<Empty> {
        self.delete_resource(request.into_inner()).await?;
        Ok(Empty {}.into())
    }

    async fn cancel(&self, _: Request<Empty>) -> Reply<Empty> {
        self.services.cancel();
        self.finish_sending().await;
        Ok(Empty {}.into())
    }
}
